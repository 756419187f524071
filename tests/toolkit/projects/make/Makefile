CUDA_PATH = /usr/local/cuda
NVCC = $(CUDA_PATH)/bin/nvcc
ARCHES = -gencode arch=compute_70,code=sm_70 -gencode arch=compute_90,code=sm_90
CPPFLAGS = -Iinclude -I/usr/local/cuda/include -MMD
CXXFLAGS = -std=c++11 -Wall -Werror

particles: main.o query.o linked.o libkernels.a
	$(CXX) -o $@ $^ -L/usr/local/cuda/lib64 -lcudart

linked.o: libkernels.a
	$(NVCC) $(ARCHES) -dlink $< -o $@

libkernels.a: kernels.o scale.o
	$(NVCC) -lib $^ -o $@

%.o: src/%.cu
	$(NVCC) $(ARCHES) $(CPPFLAGS) -DFACTOR=4 -Xcompiler -g,-Wall -dc $< -o $@

%.o: src/%.cpp
	$(CXX) $(CPPFLAGS) $(CXXFLAGS) -c $< -o $@

%.o: src/%.c
	$(CC) $(CPPFLAGS) -std=c99 -Wall -Werror -c $< -o $@

test: particles
	./particles

-include *.d
