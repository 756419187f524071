histogram: histogram.cu
	nvcc -O2 -arch=sm_80 $< -o $@

test: histogram
	./histogram

clean:
	rm -f histogram
