/* blocks encode|decode TYPE_ID: turns fp32 on standard input into blocks on standard output, or the reverse. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weights/quantize.h"

enum { CHUNK_WEIGHTS = 1 << 16 };

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    static float weights[CHUNK_WEIGHTS], blocks[CHUNK_WEIGHTS];
    const weight_type type = (weight_type)strtol(argv[2], NULL, 10);
    const weight_traits *traits = weight_traits_of(type);
    const size_t floats_size = traits->block_weights * sizeof(float), most = CHUNK_WEIGHTS / traits->block_weights;
    const bool encode = strcmp(argv[1], "encode") == 0;
    for (size_t count = most; count == most;) {
        if (encode) {
            count = fread(weights, floats_size, most, stdin);
            if (!quantize(&(float_matrix){TYPE_F32, weights, count, traits->block_weights, NULL}, type, blocks))
                return 1;
            fwrite(blocks, traits->block_bytes, count, stdout);
        } else {
            count = fread(blocks, traits->block_bytes, most, stdin);
            weights_decode(type, blocks, count * traits->block_weights, weights);
            fwrite(weights, floats_size, count, stdout);
        }
    }
    return 0;
}
