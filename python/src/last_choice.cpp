#include "last_choice.h"

#include "small_types.h"

namespace keyway::python {

void LastChoice::arrange(Args given, std::span<IValue> args) const {
  // NOLINTBEGIN(bugprone-unchecked-optional-access): there is a choice, and what it was not given has a default
  for (size_t i = 0; i < args.size(); ++i)
    args[i] =
        detail::Boxes::borrow(places_[i] != kDefault ? given[places_[i]] : *op_->schema().arguments[i].default_value);
  // NOLINTEND(bugprone-unchecked-optional-access)
}

void LastChoice::remember(const Key& key, const OperatorHandle& op, Args given) {
  if (key.kinds == 0 || op.argument_count() > kMostArguments) return;
  const nb::tuple keywords = key.keywords != nullptr ? nb::borrow<nb::tuple>(key.keywords) : nb::tuple();
  const size_t positional = given.size() - keywords.size();
  LastChoice choice;
  choice.as_given_ = true;
  for (size_t i = 0; i < op.argument_count(); ++i) {
    const Argument& declared = op.schema().arguments[i];
    size_t place = i < positional ? i : kDefault;
    for (size_t k = 0; k < keywords.size(); ++k) {
      if (text_of(keywords[k]) == declared.name) place = positional + k;
    }
    if (place != kDefault && !declared.type.accepts(given[place])) return;
    choice.places_[i] = static_cast<uint8_t>(place);
    choice.as_given_ = choice.as_given_ && place == i;
  }
  choice.key_ = key;
  choice.keywords_ = keywords;
  choice.op_ = op;
  *this = std::move(choice);
}

}  // namespace keyway::python
