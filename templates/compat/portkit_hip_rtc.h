// Written by portkit. NVRTC's options, as hipRTC takes them. It needs no more than C99.
#pragma once

#include <hip/hiprtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// An option that starts with `ours` gets `theirs` in its place, or with none is dropped. The others go on unchanged.
static inline hiprtcResult pk_hiprtcCompileProgram(hiprtcProgram program, int count, const char* const* options) {
  static const struct {
    const char *ours, *theirs;
  } rules[] = {
      // hipRTC builds for the device at hand.
      {"-gpu-architecture=", NULL}, {"-arch=", NULL},
      {"-include-path=", "-I"}, {"-define-macro=", "-D"}, {"-undefine-macro=", "-U"}, {"-pre-include=", "--include="},
      {"-use_fast_math", "-fgpu-approx-transcendentals"}, {"-fmad=false", "-ffp-contract=off"},
      {"-ftz=true", "-fgpu-flush-denormals-to-zero"}, {"-fmad=", NULL}, {"-ftz=", NULL}, {"-prec-", NULL},
      {"-std=c++03", NULL}, {"-std=c++11", NULL}, {"-std=c++14", NULL}, {"-maxrregcount=", NULL}, {"-lineinfo", NULL},
      {"-generate-line-info", NULL}, {"-extra-device-vectorization", NULL}, {"-restrict", NULL}, {"-disable-warnings", "-w"},
  };
  const size_t rule_count = sizeof rules / sizeof *rules, most_added = 32;
  size_t bytes = 0;
  int used = 0;
  if (count < 0 || (count && !options)) return HIPRTC_ERROR_INVALID_INPUT;
  for (int i = 0; i < count; i++) bytes += strlen(options[i]) + most_added;
  const char** ported = (const char**)malloc((count + 1) * sizeof *ported + bytes);
  if (!ported) return HIPRTC_ERROR_OUT_OF_MEMORY;
  char* text = (char*)(ported + count + 1);
  ported[used++] = "-I.";  // NVRTC looks there unasked.
  for (int i = 0; i < count; i++) {
    const char* option = options[i] + !strncmp(options[i], "--", 2);
    size_t rule = 0;
    while (rule < rule_count && strncmp(option, rules[rule].ours, strlen(rules[rule].ours))) rule++;
    if (rule == rule_count) {
      ported[used++] = options[i];
    } else if (rules[rule].theirs) {
      ported[used++] = text;
      text += snprintf(text, strlen(options[i]) + most_added, "%s%s", rules[rule].theirs, option + strlen(rules[rule].ours)) + 1;
    }
  }
  const hiprtcResult result = hiprtcCompileProgram(program, used, ported);
  return free(ported), result;
}
