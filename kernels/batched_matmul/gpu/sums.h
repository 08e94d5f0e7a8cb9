// The accumulator type of the matrix instruction for the problem's type. Include it after INSTRUCTION.
#if INT8
typedef IntSums Sums;
#else
typedef FloatSums Sums;
#endif
