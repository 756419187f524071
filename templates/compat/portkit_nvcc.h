// Written by portkit. What nvcc lets pass is no error here either.
#ifndef PORTKIT_NVCC_H
#define PORTKIT_NVCC_H

#ifdef __clang__
#pragma clang diagnostic ignored "-Wunknown-warning-option"
#pragma clang diagnostic ignored "-Wc++11-narrowing"
#pragma clang diagnostic ignored "-Wregister"
#pragma clang diagnostic ignored "-Wincrement-bool"
#pragma clang diagnostic ignored "-Wreserved-user-defined-literal"
#pragma clang diagnostic ignored "-Wmissing-template-arg-list-after-template-kw"
#pragma clang diagnostic ignored "-Wenum-constexpr-conversion"
#pragma clang diagnostic ignored "-Winvalid-constexpr"
#pragma clang diagnostic ignored "-Wattribute-statement"
#pragma clang diagnostic ignored "-Wdtor-typedef"
#pragma clang diagnostic ignored "-Welaborated-enum-base"
#pragma clang diagnostic ignored "-Welaborated-enum-class"
#pragma clang diagnostic ignored "-Wextraneous-template-head"
#pragma clang diagnostic ignored "-Winvalid-partial-specialization"
#pragma clang diagnostic ignored "-Wunusable-partial-specialization"
#pragma clang diagnostic ignored "-Wstatic-float-init"
#pragma clang diagnostic ignored "-Wstrict-primary-template-shadow"
#pragma clang diagnostic ignored "-Wparentheses"
#pragma clang diagnostic warning "-Waddress-of-temporary"
#pragma clang diagnostic warning "-Wnon-pod-varargs"
#pragma clang diagnostic warning "-Wreturn-mismatch"
#endif

// Marks a program's own function that HIP has too. Of two that fit equally well, Clang takes the marked one.
#ifdef __clang__
#define PK_PREFERRED __attribute__((enable_if(true, "")))
#else
#define PK_PREFERRED
#endif

// Marks a function for both sides that calls the host's. Clang lets that pass until a kernel uses it, if it is inline.
#ifdef __HIP_DEVICE_COMPILE__
#define PK_UNUSED_ON_DEVICE inline
#else
#define PK_UNUSED_ON_DEVICE
#endif

// Only a hint to NVIDIA's assembler.
#ifndef __maxnreg__
#define __maxnreg__(registers)
#endif

#ifndef __builtin_align__
#define __builtin_align__(bytes) __attribute__((aligned(bytes)))
#endif

// GCC's <stdbool.h> has this in C++ too, and clang's only in its GNU dialects.
#if defined(__cplusplus) && !defined(_Bool)
#define _Bool bool
#endif

#endif
