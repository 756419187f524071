// Written by portkit. NVTX's marks and ranges, which do nothing, as in CUDA when no profiler is attached.
// It needs no more than C99 or C++11.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define NVTX_VERSION 3
#define NVTX_NO_PUSH_POP_TRACKING ((int)-2)
#define NVTX_EVENT_ATTRIB_STRUCT_SIZE ((uint16_t)sizeof(nvtxEventAttributes_t))

typedef uint64_t nvtxRangeId_t;
typedef struct nvtxDomainRegistration_st* nvtxDomainHandle_t;
typedef struct nvtxStringRegistration_st* nvtxStringHandle_t;

typedef enum nvtxColorType_t { NVTX_COLOR_UNKNOWN, NVTX_COLOR_ARGB } nvtxColorType_t;

typedef enum nvtxMessageType_t {
  NVTX_MESSAGE_UNKNOWN,
  NVTX_MESSAGE_TYPE_ASCII,
  NVTX_MESSAGE_TYPE_UNICODE,
  NVTX_MESSAGE_TYPE_REGISTERED
} nvtxMessageType_t;

typedef enum nvtxPayloadType_t {
  NVTX_PAYLOAD_UNKNOWN,
  NVTX_PAYLOAD_TYPE_UNSIGNED_INT64,
  NVTX_PAYLOAD_TYPE_INT64,
  NVTX_PAYLOAD_TYPE_DOUBLE,
  NVTX_PAYLOAD_TYPE_UNSIGNED_INT32,
  NVTX_PAYLOAD_TYPE_INT32,
  NVTX_PAYLOAD_TYPE_FLOAT
} nvtxPayloadType_t;

typedef union nvtxMessageValue_t {
  const char* ascii;
  const wchar_t* unicode;
  nvtxStringHandle_t registered;
} nvtxMessageValue_t;

typedef struct nvtxEventAttributes_v2 {
  uint16_t version, size;
  uint32_t category;
  int32_t colorType;
  uint32_t color;
  int32_t payloadType, reserved0;
  union {
    uint64_t ullValue;
    int64_t llValue;
    double dValue;
    uint32_t uiValue;
    int32_t iValue;
    float fValue;
  } payload;
  int32_t messageType;
  nvtxMessageValue_t message;
} nvtxEventAttributes_t;

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"

// Each is for text of `char`, with A, and of `wchar_t`, with W.
#define PK_FOR_TEXT(W, Text)                                                                                    \
  static inline void nvtxMark##W(Text text) {}                                                                  \
  static inline int nvtxRangePush##W(Text text) { return NVTX_NO_PUSH_POP_TRACKING; }                           \
  static inline nvtxRangeId_t nvtxRangeStart##W(Text text) { return 0; }                                        \
  static inline nvtxDomainHandle_t nvtxDomainCreate##W(Text text) { return NULL; }                              \
  static inline nvtxStringHandle_t nvtxDomainRegisterString##W(nvtxDomainHandle_t in, Text text) { return NULL; } \
  static inline void nvtxDomainNameCategory##W(nvtxDomainHandle_t in, uint32_t category, Text text) {}          \
  static inline void nvtxNameCategory##W(uint32_t category, Text text) {}                                       \
  static inline void nvtxNameOsThread##W(uint32_t thread, Text text) {}                                         \
  static inline void nvtxNameCudaDevice##W(int device, Text text) {}                                            \
  static inline void nvtxNameCudaStream##W(const void* stream, Text text) {}                                    \
  static inline void nvtxNameCudaEvent##W(const void* event, Text text) {}
PK_FOR_TEXT(A, const char*)
PK_FOR_TEXT(W, const wchar_t*)
#undef PK_FOR_TEXT

static inline void nvtxInitialize(const void* reserved) {}
static inline void nvtxMarkEx(const nvtxEventAttributes_t* event) {}
static inline int nvtxRangePushEx(const nvtxEventAttributes_t* event) { return NVTX_NO_PUSH_POP_TRACKING; }
static inline int nvtxRangePop(void) { return NVTX_NO_PUSH_POP_TRACKING; }
static inline nvtxRangeId_t nvtxRangeStartEx(const nvtxEventAttributes_t* event) { return 0; }
static inline void nvtxRangeEnd(nvtxRangeId_t range) {}

static inline void nvtxDomainDestroy(nvtxDomainHandle_t in) {}
static inline void nvtxDomainMarkEx(nvtxDomainHandle_t in, const nvtxEventAttributes_t* event) {}
static inline int nvtxDomainRangePushEx(nvtxDomainHandle_t in, const nvtxEventAttributes_t* event) {
  return NVTX_NO_PUSH_POP_TRACKING;
}
static inline int nvtxDomainRangePop(nvtxDomainHandle_t in) { return NVTX_NO_PUSH_POP_TRACKING; }
static inline nvtxRangeId_t nvtxDomainRangeStartEx(nvtxDomainHandle_t in, const nvtxEventAttributes_t* event) {
  return 0;
}
static inline void nvtxDomainRangeEnd(nvtxDomainHandle_t in, nvtxRangeId_t range) {}

#pragma GCC diagnostic pop

#define nvtxMark nvtxMarkA
#define nvtxRangePush nvtxRangePushA
#define nvtxRangeStart nvtxRangeStartA
#define nvtxDomainCreate nvtxDomainCreateA
#define nvtxDomainRegisterString nvtxDomainRegisterStringA
#define nvtxDomainNameCategory nvtxDomainNameCategoryA
#define nvtxNameCategory nvtxNameCategoryA
#define nvtxNameOsThread nvtxNameOsThreadA
#define nvtxNameCudaDevice nvtxNameCudaDeviceA
#define nvtxNameCudaStream nvtxNameCudaStreamA
#define nvtxNameCudaEvent nvtxNameCudaEventA
