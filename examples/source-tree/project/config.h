// CASE(type, J, unroll, check_tail)
//
// A kernel takes J columns at once, and `unroll` values of each in one step. Without `check_tail`, k must be
// a multiple of `unroll`.
CASE(TYPE_I8,  1,  1, true)
CASE(TYPE_I8,  4,  1, true)
CASE(TYPE_I16, 1,  1, true)
CASE(TYPE_I16, 4,  1, true)
