/* Loads the library at run time, and casts to FP8.
 *
 *     cc dlopen.c $(pkg-config --cflags mxcvt) -ldl && ./a.out [path/to/libmxcvt.so]
 */
#include <dlfcn.h>
#include <mxcvt.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    void *library = dlopen(argc > 1 ? argv[1] : "libmxcvt.so.1", RTLD_NOW);
    __typeof__(mxcvt_convert) *convert = NULL;
    if (library)
        *(void **)&convert = dlsym(library, "mxcvt_convert");
    if (!convert) {
        fprintf(stderr, "%s\n", dlerror());
        return EXIT_FAILURE;
    }

    const float values[] = {1, -0.3F, 1000};
    uint8_t codes[3];
    if (convert(codes, MXCVT_E4M3, values, MXCVT_F32, 3, NULL) != MXCVT_OK)
        return EXIT_FAILURE;
    printf("%02x %02x %02x\n", codes[0], codes[1], codes[2]);
    return dlclose(library);
}
