__device__ float scaled(float x) { return FACTOR * x; }
