/* The `airlock` program. */
#include <stdio.h>

#include "base/text.h"
#include "cli/local.h"

int main(int argc, char **argv)
{
    if (argc > 1 && text_equal(argv[1], "serve"))
        return command_serve(argc - 1, argv + 1);
    if (argc > 1 && text_equal(argv[1], "doctor"))
        return command_doctor(argc - 1, argv + 1);
    fputs("usage: airlock serve|doctor [OPTION]...\n", stderr);
    return 2;
}
