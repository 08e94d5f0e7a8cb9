// Stream-k's division of work. The k steps of all tiles are numbered consecutively, and divided evenly among the
// blocks. The block that reaches a tile's last step writes the output, and a block that stops inside a tile writes a
// partial tile. There are never more blocks than steps, so every block has work.
#include "portability.h"

DEVICE i64 first_step_of(int block, int blocks, i64 steps) { return steps * block / blocks; }
DEVICE int block_with_step(i64 step, int blocks, i64 steps) { return (int)(((step + 1) * blocks - 1) / steps); }
