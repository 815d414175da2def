/* Runs an exported model from C: 360 rows of 480 RGB pixels on standard input, floats on standard output.
 *
 *   resample-ir compile examples/preprocess.json --shape image=1x360x480x3 -o preprocess.o
 *   cc -I. examples/run_exported.c preprocess.o -lm -pthread -o preprocess
 *   ./preprocess < image.rgb > tensor.f32
 */
#include <stdio.h>

#include "preprocess.h"

static uint8_t image[RIR_PREPROCESS_IN_IMAGE_COUNT];
static float tensor[RIR_PREPROCESS_OUT_NORMALIZED_COUNT];

int main(void) {
    rir_preprocess_context *context;
    rir_status status = rir_preprocess_create(&context, 0);

    /* One context serves every frame. */
    size_t bytes = 0;
    while (status == RIR_OK && (bytes = fread(image, 1, sizeof image, stdin)) == sizeof image) {
        status = rir_preprocess_run(context, image, tensor);
        if (status == RIR_OK && fwrite(tensor, sizeof tensor, 1, stdout) != 1) break;
    }
    rir_preprocess_destroy(context);

    if (status == RIR_BAD_PROCESSOR) {
        fputs("this processor cannot run the model; export it with a lower --arch\n", stderr);
    } else if (status != RIR_OK) {
        fprintf(stderr, "the model failed with status %d\n", (int)status);
    } else if (fflush(stdout) != 0 || ferror(stdout) || ferror(stdin)) {
        perror("cannot read or write a frame");
    } else if (bytes != 0) {
        fprintf(stderr, "the last frame has %zu bytes, not %zu\n", bytes, sizeof image);
    } else {
        return 0;
    }
    return 1;
}
