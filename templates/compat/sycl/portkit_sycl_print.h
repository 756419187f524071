// Written by portkit. printf, assert and traps in device code. As in CUDA, kernels fill a buffer, which the host
// formats when it next waits. SYCL's own printf takes other formats, and prints at no set time.
#pragma once

#include "portkit_sycl_runtime.h"

#include <sycl/ext/oneapi/device_global/device_global.hpp>

namespace pk_detail {

// A record is its size, its file's number, its format, and for each argument a string or eight bytes.
struct Log {
  static constexpr unsigned capacity = 16 << 20;
  struct Head {
    unsigned used, dropped, error;
  } head;
  char records[capacity];
};

inline oneapi::device_global<Log*> log_on_device;
inline Log* log_memory = nullptr;

// Steps over the next use of an argument, and returns its letter, `*`, or 0 at the end.
inline char next_conversion(const char*& format, bool& is_open) {
  for (; *format; ++format) {
    const char letter = *format;
    if (letter == '%') is_open = !is_open;
    else if (is_open && letter == '*') return *format++;
    else if (is_open && letter > '9' && letter != 'h' && letter != 'l' && letter != 'z' && letter != 'j' && letter != 't')
      return is_open = false, *format++;
  }
  return 0;
}

// With no `target`, it only measures.
struct Recorder {
  char* target;
  const char* format;
  unsigned size = 0;
  bool is_open = false;

  void put_byte(char byte) {
    if (target) target[size] = byte;
    ++size;
  }
  void put_bits(unsigned long long bits) {
    for (int i = 0; i < 8; ++i) put_byte(char(bits >> 8 * i));
  }
  void put_text(const char* text) {
    for (text = text ? text : "(null)"; *text; ++text) put_byte(*text);
    put_byte(0);
  }

  template <class T>
  void put(T value) {
    const char conversion = next_conversion(format, is_open);
    if constexpr (std::is_convertible_v<T, const char*>) {
      if (conversion == 's') return put_byte('s'), put_text(value);
    }
    put_byte(std::is_same_v<T, float> ? 'f' : 'w');
    if constexpr (std::is_floating_point_v<T>)
      put_bits(sycl::bit_cast<std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>>(value));
    else put_bits((unsigned long long)value);
  }
};

template <class... Arguments>
void record(int file, const char* format, Arguments... arguments) {
  using Counter = sycl::atomic_ref<unsigned, sycl::memory_order::relaxed, sycl::memory_scope::device>;
  Log& log = *log_on_device.get();
  unsigned size = 0;
  for (char* target = nullptr;;) {
    Recorder recorder{target, format};
    recorder.put_bits(size), recorder.put_byte(file), recorder.put_text(format), (recorder.put(arguments), ...);
    if (target) return;
    size = recorder.size;
    const unsigned start = Counter(log.head.dropped).load() ? Log::capacity : Counter(log.head.used).fetch_add(size);
    if (start + size > Log::capacity) return Counter(log.head.dropped).store(1);
    target = log.records + start;
  }
}

inline void print_record(const char* next, const char* end) {
  FILE* const file = *next++ == 2 ? stderr : stdout;
  const char* format = next;
  for (next += strlen(format) + 1; *format;) {
    if (*format != '%' || format[1] == '%') {
      fputc(*format, file), format += 1 + (*format == '%');
      continue;
    }
    std::string specifier;
    bool is_open = false;
    do {
      const char* const from = format;
      const char conversion = next_conversion(format, is_open);
      specifier.append(from, format);
      if (!conversion || next == end) return void(fprintf(file, "%s%s", specifier.c_str(), format));
      const char kind = *next++;
      unsigned long long bits = 0;
      if (kind != 's') memcpy(&bits, next, 8);
      const double real = kind == 'f' ? sycl::bit_cast<float>(unsigned(bits)) : sycl::bit_cast<double>(bits);
      if (conversion == '*') specifier.replace(specifier.size() - 1, 1, std::to_string(int(bits)));
      else if (conversion == 's') fprintf(file, specifier.c_str(), kind == 's' ? next : "(null)");
      else if (strchr("aAeEfFgG", conversion)) fprintf(file, specifier.c_str(), real);
      else if (conversion != 'n') fprintf(file, specifier.c_str(), bits);
      next += kind == 's' ? strlen(next) + 1 : 8;
    } while (is_open);
  }
}

inline void print_log() {
  runtime().wait();
  sycl::queue& queue = runtime().queue();
  Log::Head head;
  queue.memcpy(&head, log_memory, sizeof head).wait();
  if (!head.used && !head.error) return;
  std::vector<char> records(std::min(head.used, Log::capacity) + 8);
  queue.memcpy(records.data(), log_memory->records, records.size() - 8);
  queue.memset(log_memory, 0, sizeof head + records.size() - 8).wait();
  for (size_t at = 0, size; memcpy(&size, &records[at], 8), size; at += size)
    print_record(&records[at + 8], &records[at + size]);
  if (head.dropped) fprintf(stderr, "kernels printed more than %u bytes between two waits\n", Log::capacity);
  if (head.error) lasting_error = pk_error_t(head.error);
}

inline const bool log_is_prepared = (preparations().push_back([] {
  sycl::queue& queue = runtime().queue();
  Log* const log = log_memory = sycl::malloc_device<Log>(1, queue);
  queue.memset(log, 0, sizeof *log);
  queue.single_task([=] { log_on_device.get() = log; }).wait();
  after_waiting = print_log;
}), true);

// SYCL cannot end a thread, so it goes on. The next wait fails.
inline void fail_kernel([[maybe_unused]] pk_error_t error) {
#ifdef __SYCL_DEVICE_ONLY__
  log_on_device.get()->head.error = error;
#endif
}

}  // namespace pk_detail

template <class... Arguments>
int pk_printf(const char* format, Arguments... arguments) {
#ifdef __SYCL_DEVICE_ONLY__
  return pk_detail::record(1, format, arguments...), sizeof...(Arguments);
#else
  return printf(format, arguments..., 0);
#endif
}

inline void pk_trap() { pk_detail::fail_kernel(pk_errorLaunchFailure); }
inline void pk_ptx_trap() { pk_trap(); }

#if defined(__SYCL_DEVICE_ONLY__) && !defined(NDEBUG)
#define pk_assert(...)                                                                                           \
  ((__VA_ARGS__) ? void()                                                                                        \
                 : (pk_detail::record(2, "%s:%d: %s: block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.\n", \
                                      __FILE__, __LINE__, __PRETTY_FUNCTION__, pk_blockIdx().x, pk_blockIdx().y,  \
                                      pk_blockIdx().z, pk_threadIdx().x, pk_threadIdx().y, pk_threadIdx().z,      \
                                      #__VA_ARGS__),                                                             \
                    pk_detail::fail_kernel(pk_errorAssert)))
#else
#define pk_assert(...) assert((__VA_ARGS__))
#endif
