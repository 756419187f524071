// Included ahead of all device code. These parts of AMD's device library talk to the driver, so they are redirected
// to the executor before the optimiser can inline them.
#pragma once

#define PORTKIT_REDIRECT(result, theirs, ours, parameters, arguments)                 \
    extern "C" __attribute__((device)) result __portkit_##ours parameters;            \
    __attribute__((device)) result __portkit_for##theirs parameters __asm__(#theirs); \
    __attribute__((device, weak)) result __portkit_for##theirs parameters { return __portkit_##ours arguments; }

#define PORTKIT_WORD unsigned long long

PORTKIT_REDIRECT(PORTKIT_WORD, __ockl_printf_begin, print_begin, (PORTKIT_WORD version), (version))
PORTKIT_REDIRECT(PORTKIT_WORD, __ockl_fprintf_stderr_begin, print_error_begin, (), ())
PORTKIT_REDIRECT(PORTKIT_WORD, __ockl_printf_append_string_n, print_text,
                 (PORTKIT_WORD message, const char* text, PORTKIT_WORD size, unsigned last),
                 (message, text, size, last))
PORTKIT_REDIRECT(PORTKIT_WORD, __ockl_fprintf_append_string_n, print_text,
                 (PORTKIT_WORD message, const char* text, PORTKIT_WORD size, unsigned last),
                 (message, text, size, last))
PORTKIT_REDIRECT(PORTKIT_WORD, __ockl_printf_append_args, print_words,
                 (PORTKIT_WORD message, unsigned count, PORTKIT_WORD a, PORTKIT_WORD b, PORTKIT_WORD c, PORTKIT_WORD d,
                  PORTKIT_WORD e, PORTKIT_WORD f, PORTKIT_WORD g, unsigned last),
                 (message, count, a, b, c, d, e, f, g, last))
PORTKIT_REDIRECT(PORTKIT_WORD, __ockl_fprintf_append_args, print_words,
                 (PORTKIT_WORD message, unsigned count, PORTKIT_WORD a, PORTKIT_WORD b, PORTKIT_WORD c, PORTKIT_WORD d,
                  PORTKIT_WORD e, PORTKIT_WORD f, PORTKIT_WORD g, unsigned last),
                 (message, count, a, b, c, d, e, f, g, last))
PORTKIT_REDIRECT(PORTKIT_WORD, __ockl_dm_alloc, allocate, (PORTKIT_WORD size), (size))
PORTKIT_REDIRECT(void, __ockl_dm_dealloc, release, (PORTKIT_WORD address), (address))
PORTKIT_REDIRECT(int, __ockl_grid_is_valid, grid_is_valid, (), ())
PORTKIT_REDIRECT(void, __ockl_grid_sync, grid_sync, (), ())
PORTKIT_REDIRECT(int, __ockl_multi_grid_is_valid, multi_grid_is_valid, (), ())
PORTKIT_REDIRECT(void, __ockl_multi_grid_sync, multi_grid_sync, (), ())

#undef PORTKIT_WORD
#undef PORTKIT_REDIRECT
