// Whether a value can be passed for a type in a call by name, and what it becomes.
#pragma once

#include <keyway/schema.h>

#include <optional>

namespace keyway::detail {

// What it costs to pass a value for a type that is not exactly its own. The cheapest overload wins.
inline constexpr int kOptionalCost = 1;
inline constexpr int kScalarCost = 2;
inline constexpr int kConversionCost = 4;
inline constexpr int kAnyCost = 8;
// Of a tuple for a list, or the reverse. It is more than the other costs of any call can add up to.
inline constexpr int kOtherSequenceCost = 1 << 17;
inline constexpr int kNoFit = -1;

// One of the costs above or a sum of them, or kNoFit. It throws no Error.
int cost_of_passing(const Type& type, const IValue& value);

// A value that `type` accepts, from one that fits. It borrows `value` if that needs no conversion.
IValue convert_to(const Type& type, const IValue& value);

// For a value that does not fit: if that is because some text in it names no device, throws the error that says so.
void check_device_names(const Type& type, const IValue& value);

}  // namespace keyway::detail
