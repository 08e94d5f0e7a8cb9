// Stream-k's division of work. The k steps of all tiles form one line, which the blocks share evenly. The block
// that reaches a tile's last step writes the output; a block that stops inside a tile writes a partial tile.
// There are never more blocks than steps, so no share is empty.
#include "portability.h"

DEVICE i64 first_step_of(int block, int blocks, i64 steps) { return steps * block / blocks; }
DEVICE int block_with_step(i64 step, int blocks, i64 steps) { return (int)(((step + 1) * blocks - 1) / steps); }
