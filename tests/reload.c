/* Loads the library, makes a threaded call and unloads it, many times. Nothing may stay behind. */
#include <dlfcn.h>
#include <mxcvt.h>
#include <stdlib.h>

enum { COUNT = 1 << 22, ROUNDS = 200 };

int main(void) {
    static float values[COUNT];
    static uint8_t codes[COUNT];
    for (int round = 0; round < ROUNDS; round++) {
        void *library = dlopen("libmxcvt.so.1", RTLD_NOW);
        if (!library)
            return EXIT_FAILURE;
        __typeof__(mxcvt_convert) *convert;
        *(void **)&convert = dlsym(library, "mxcvt_convert");
        values[COUNT - 1] = round % 2 ? 1 : 2;
        if (convert(codes, MXCVT_E4M3, values, MXCVT_F32, COUNT, &(mxcvt_options){.threads = 2}) !=
                MXCVT_OK ||
            codes[COUNT - 1] != (round % 2 ? 0x38 : 0x40) || dlclose(library) != 0 ||
            dlopen("libmxcvt.so.1", RTLD_NOW | RTLD_NOLOAD))
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
