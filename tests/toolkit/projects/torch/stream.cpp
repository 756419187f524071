#include <c10/cuda/CUDAStream.h>
#include <c10/util/Half.h>

void fill(c10::Half* values, cudaStream_t stream);

void fill_on_current_stream(c10::Half* values) { fill(values, c10::cuda::getCurrentCUDAStream()); }
