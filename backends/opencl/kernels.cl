// One kernel for every operator, dtype and layout, so that the driver compiles once. Each work-item does one element.
// A value travels as the bits of its dtype, in the low bytes of a ulong.
#pragma OPENCL FP_CONTRACT OFF

// The widest float that the device has.
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real;
#else
typedef float real;
#endif

// The numbers of keyway::DType.
enum { BOOL, UINT8, UINT16, UINT32, UINT64, INT8, INT16, INT32, INT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64 };
enum { COPY, SQUARE, POW, EQUAL };

// An operand. The offset and strides are in bytes.
typedef struct {
  long stored;  // its dtype in memory
  long used;    // an input is converted to this; a result is rounded to this before it is stored
  long is_constant;
  long constant_bits;
  long offset;
  long strides[MAX_DIMS];
} Side;

// Dimension 0 is the innermost. The sides are the output and two inputs.
typedef struct {
  long op;
  long count;
  long rank;
  long sizes[MAX_DIMS];
  Side sides[3];
} Plan;

int size_of(long dtype) {
  switch (dtype) {
    case UINT16: case INT16: case FLOAT16: return 2;
    case UINT32: case INT32: case FLOAT32: return 4;
    case UINT64: case INT64: case FLOAT64: return 8;
    default: return 1;
  }
}

bool is_float(long dtype) { return dtype >= FLOAT16; }
bool is_signed(long dtype) { return dtype >= INT8; }

ulong load(global const uchar* at, long dtype) {
  switch (size_of(dtype)) {
    case 1: return *at;
    case 2: return *(global const ushort*)at;
    case 4: return *(global const uint*)at;
    default: return *(global const ulong*)at;
  }
}

void store(global uchar* at, long dtype, ulong bits) {
  switch (size_of(dtype)) {
    case 1: *at = (uchar)bits; break;
    case 2: *(global ushort*)at = (ushort)bits; break;
    case 4: *(global uint*)at = (uint)bits; break;
    default: *(global ulong*)at = bits;
  }
}

// An integer's value modulo 2^64.
ulong integer_of(ulong bits, long dtype) {
  const int spare = 64 - 8 * size_of(dtype);
  if (dtype == BOOL) return (uchar)bits != 0;
  return is_signed(dtype) ? (ulong)((long)(bits << spare) >> spare) : bits << spare >> spare;
}

real real_of(ulong bits, long dtype) {
#ifdef cl_khr_fp64
  if (dtype == FLOAT64) return as_double(bits);
#endif
  const ushort low = (ushort)bits;
  return dtype == FLOAT16 ? vload_half(0, (const half*)&low) : as_float((uint)bits);
}

// As keyway::cast: floats round to nearest, and become integers by truncating and saturating.
ulong from_real(real value, long dtype) {
  if (dtype == BOOL) return value != 0;
  if (dtype == FLOAT32) return as_uint((float)value);
#ifdef cl_khr_fp64
  if (dtype == FLOAT64) return as_ulong(value);
#endif
  if (dtype == FLOAT16) {
    ushort low;
    vstore_half_rte(value, 0, (half*)&low);
    return low;
  }
  const int digits = 8 * size_of(dtype) - is_signed(dtype);
  const ulong top = ULONG_MAX >> (64 - digits);
  const real past_top = ldexp((real)1, digits);
  if (isnan(value)) return 0;
  if (value >= past_top) return top;
  if (value >= 0) return (ulong)value;
  if (!is_signed(dtype)) return 0;
  return value <= -past_top ? ~top : (ulong)(long)value;
}

ulong convert(ulong bits, long from, long to) {
  if (from == to && from != BOOL) return bits;
  if (is_float(from)) return from_real(real_of(bits, from), to);
  const ulong value = integer_of(bits, from);
  if (!is_float(to)) return to == BOOL ? value != 0 : value;
  // Straight to float, since going by way of double would round twice.
  if (to == FLOAT32) return as_uint(is_signed(from) ? (float)(long)value : (float)value);
  return from_real(is_signed(from) ? (real)(long)value : (real)value, to);
}

// Modulo 2^64. To a negative power, any base but 1 and -1 gives 0.
ulong integer_power(ulong base, bool signed_base, ulong exponent, bool signed_exponent) {
  if (signed_exponent && (long)exponent < 0) {
    if (base != 1 && !(signed_base && (long)base == -1)) return 0;
    exponent &= 1;
  }
  ulong result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) result *= (exponent & 1) != 0 ? base : 1;
  return result;
}

// Exactly, whatever the dtypes. If only one of them is a float, it is `b`.
bool is_equal(ulong a, long a_type, ulong b, long b_type) {
  if (is_float(a_type)) return real_of(a, a_type) == real_of(b, b_type);
  const ulong whole = integer_of(a, a_type);
  const bool negative = is_signed(a_type) && (long)whole < 0;
  if (!is_float(b_type)) return whole == integer_of(b, b_type) && negative == (is_signed(b_type) && (long)whole < 0);
  const real number = negative ? -real_of(b, b_type) : real_of(b, b_type);
  return number >= 0 && number < 0x1p64f && number == trunc(number) && (ulong)number == (negative ? -whole : whole);
}

// For EQUAL, `out` is one byte, which is set if any pair differs.
kernel void run(global uchar* out, global const uchar* first, global const uchar* second, Plan plan) {
  long index = get_global_id(0);
  if (index >= plan.count) return;
  long at[3] = {plan.sides[0].offset, plan.sides[1].offset, plan.sides[2].offset};
  for (int dim = 0; dim < plan.rank; ++dim) {
    const long step = dim + 1 == plan.rank ? index : index % plan.sizes[dim];
    if (dim + 1 < plan.rank) index /= plan.sizes[dim];
    for (int k = 0; k < 3; ++k) at[k] += step * plan.sides[k].strides[dim];
  }
  ulong inputs[2];
  for (int k = 1; k < 3; ++k) {
    const long stored = plan.sides[k].stored;
    const ulong bits = plan.sides[k].is_constant ? plan.sides[k].constant_bits : load((k == 1 ? first : second) + at[k], stored);
    inputs[k - 1] = convert(bits, stored, plan.sides[k].used);
  }
  const long a_type = plan.sides[1].used;
  const long b_type = plan.sides[2].used;
  if (plan.op == EQUAL) {
    if (!is_equal(inputs[0], a_type, inputs[1], b_type)) *out = 1;
    return;
  }

  ulong result = inputs[0];
  if (plan.op != COPY && is_float(a_type)) {
    // A product of floats is exact in double, and their power there is far closer than a float can tell.
    const real a = real_of(inputs[0], a_type);
    result = from_real(plan.op == SQUARE ? a * a : pow(a, real_of(inputs[1], b_type)), a_type);
  } else if (plan.op != COPY) {
    const ulong a = integer_of(inputs[0], a_type);
    result = plan.op == SQUARE ? a * a
                               : integer_power(a, is_signed(a_type), integer_of(inputs[1], b_type), is_signed(b_type));
  }
  const long rounded = plan.sides[0].used;
  const long stored = plan.sides[0].stored;
  store(out + at[0], stored, convert(convert(result, a_type, rounded), rounded, stored));
}
