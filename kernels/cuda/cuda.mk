# The CUDA back end is a separate library, loaded on demand, with CUDA's runtime inside it.
NVCC ?= $(or $(shell command -v nvcc),$(wildcard /usr/local/cuda/bin/nvcc))
CUDA_ARCHITECTURES ?= 80 90 100 120
# nvcc 13.0 rejects a host compiler above GCC 15.
CUDA_HOST_CXX ?= $(firstword $(shell which g++-15 g++-14 g++-13 g++-12 g++-11) $(CXX))

.PHONY: cuda emulator gpu-check
all: cuda

ifeq ($(NVCC),)
cuda emulator:
	@echo "nvcc was not found, so tnc is built for the CPU alone"
else
CUDA_HOME ?= $(abspath $(dir $(realpath $(shell command -v $(NVCC))))..)
CUDA_INCLUDE = $(if $(filter /usr,$(CUDA_HOME)),,-isystem $(CUDA_HOME)/include)
CUDA_HOST_SOURCES = $(wildcard kernels/cuda/*.c kernels/cuda/model/*.c) \
                    $(wildcard kernels/selftest/*.c) $(addprefix src/base/,error.c memory.c monitor.c)
CUDA_NEWEST = $(lastword $(CUDA_ARCHITECTURES))
CUDA_TARGETS = $(foreach a,$(CUDA_ARCHITECTURES),-gencode arch=compute_$a,code=sm_$a) \
               -gencode arch=compute_$(CUDA_NEWEST),code=compute_$(CUDA_NEWEST)
LIBRARY_CODE = -fPIC -fvisibility=hidden

cuda: $(BUILD)/libtnc-cuda.so

$(BUILD)/cuda/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) $(LIBRARY_CODE) $(CUDA_INCLUDE) -c $< -o $@

# The resource report is kept, so that a test can look for spills.
$(BUILD)/cuda/kernels.o: kernels/cuda/kernels.cu
	@mkdir -p $(@D)
	@$(NVCC) --version | grep -Eq 'release (1[3-9]|[2-9][0-9])\.' || \
	    { echo "tnc needs CUDA 13 or later; NVCC= builds for the CPU alone"; false; }
	$(NVCC) -ccbin $(CUDA_HOST_CXX) -std=c++20 -O2 --threads 0 -I. -Iinclude -Ikernels/cuda \
	    $(CUDA_TARGETS) $(addprefix -Xcompiler ,$(LIBRARY_CODE)) \
	    -Xptxas -v -MMD -MP -c $< -o $@ 2>$(@D)/resources.txt || { cat $(@D)/resources.txt; false; }

$(BUILD)/libtnc-cuda.so: $(CUDA_HOST_SOURCES:%.c=$(BUILD)/cuda/%.o) $(BUILD)/cuda/kernels.o
	$(CXX) -shared $(SANITIZE) $(LDFLAGS) $^ -L$(CUDA_HOME)/lib64 -L$(CUDA_HOME)/lib -lcudart_static \
	    -Wl,--exclude-libs,ALL,--build-id,--as-needed,--enable-new-dtags,-rpath,$(CUDA_HOME)/lib64 \
	    -static-libstdc++ -static-libgcc -ldl -lrt -lpthread -lm -o $@

# The same sources on the host, against tests/cuda_emulator in place of NVIDIA's libraries.
EMULATOR_SOURCES = $(CUDA_HOST_SOURCES) $(wildcard tests/cuda_emulator/*.c)

emulator: $(BUILD)/emulator/libtnc-cuda.so
$(BUILD)/tests/test_cuda $(BUILD)/tests/test_fp16x3: | $(BUILD)/emulator/libtnc-cuda.so

$(BUILD)/emulator/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -fPIC $(CUDA_INCLUDE) -DTNC_CUBLAS_LIBRARY=TNC_CUDA_LIBRARY \
	    -DTNC_CUSOLVER_LIBRARY=TNC_CUDA_LIBRARY -c $< -o $@

# The sanitizers cannot follow a change of stacks.
$(BUILD)/emulator/tests/cuda_emulator/block.o: override SANITIZE =

$(BUILD)/emulator/kernels.o: kernels/cuda/kernels.cu
	@mkdir -p $(@D)
	$(CXX) -x c++ -std=c++20 -I. -Iinclude -Itests/cuda_emulator -Wall -Wextra -Wno-unknown-pragmas -O1 -g1 -fPIC \
	    -fno-strict-aliasing -fno-exceptions $(SANITIZE) -MMD -MP -c $< -o $@

$(BUILD)/emulator/libtnc-cuda.so: $(EMULATOR_SOURCES:%.c=$(BUILD)/emulator/%.o) $(BUILD)/emulator/kernels.o
	$(LINK) -shared -Wl,-soname,libtnc-cuda.so,-Bsymbolic,--build-id $^ -ldl -lm -o $@
endif

# DATA is the directory with the networks to time.
gpu-check: all
	python3 tests/bench/gpu.py $(BUILD)/tnc $(DATA)
