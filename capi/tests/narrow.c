/* Converts little-endian f32 on standard input to "bf16" or "f16" on standard output. */
#include <lanecast.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    static unsigned char singles[4 * 4096], halves[2 * 4096];
    lanecast_dtype to = argc > 1 && strcmp(argv[1], "f16") == 0 ? LANECAST_F16 : LANECAST_BF16;
    lanecast_options options = {0};
    size_t count;
    options.src_endian = options.dst_endian = LANECAST_ENDIAN_LITTLE;
    while ((count = fread(singles, 4, 4096, stdin)) > 0) {
        lanecast_status status = lanecast_convert(singles, LANECAST_F32, halves, to, count, &options, NULL);
        if (status != LANECAST_OK) {
            fprintf(stderr, "%s\n", lanecast_status_message(status));
            return 1;
        }
        if (fwrite(halves, 2, count, stdout) != count) return 1;
    }
    return ferror(stdin) || fflush(stdout) != 0;
}
