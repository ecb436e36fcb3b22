BUILD ?= build
CFLAGS ?= -O2 -g
WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
PACKAGES = hdf5 libcjson
INCLUDES := -I. -Iinclude -Isrc $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES) 2>/dev/null))
# A failed allocation unwinds the stack (src/base/memory.h). Loading libgcc_s would slow every start.
LANGUAGE = -std=c23 -D_GNU_SOURCE -fexceptions -fopenmp-simd
COMPILE = $(CC) $(LANGUAGE) $(INCLUDES) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(SANITIZE) \
	$(OBJECT_FLAGS) -MMD -MP
LINK = $(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) \
	-static-libgcc -Wl,--as-needed,--enable-new-dtags

# A shared HDF5 loads some thirty network libraries, which takes longer than a small contraction. So
# executables link its archive if there is one, unless HDF5_LIBS is set. The archive is not
# position-independent, so libtnc.so links the shared HDF5, with a run path for conda and modules.
HDF5_FLAGS := $(shell pkg-config --libs hdf5 2>/dev/null)
HDF5_SHARED := $(HDF5_FLAGS) $(patsubst -L%,-Xlinker -rpath=%,$(filter -L%,$(HDF5_FLAGS)))
HDF5_ARCHIVE := $(wildcard $(patsubst -L%,%/libhdf5.a,$(filter -L%,$(HDF5_FLAGS))))
# A CMake-built HDF5 lists its archive's dependencies as CMake targets, which are not linker flags.
HDF5_EXTRA := $(if $(HDF5_ARCHIVE),$(shell sed -n 's/.*Extra libraries://p' $(HDF5_ARCHIVE:.a=.settings)))
HDF5_LIBS ?= $(if $(and $(HDF5_EXTRA),$(if $(filter-out -%,$(HDF5_EXTRA)),,flags)), \
	$(HDF5_ARCHIVE) $(HDF5_EXTRA),$(HDF5_SHARED))
OTHER_LIBS := $(shell pkg-config --libs libcjson 2>/dev/null) -lm
LIBS := $(HDF5_LIBS) $(OTHER_LIBS)

ifneq ($(filter-out clean deps,$(or $(MAKECMDGOALS),all)),)
ifneq ($(shell $(CC) -dM -E - </dev/null 2>/dev/null | \
	awk '/__GNUC__ / && $$3 >= 16 || /__clang_major__ / && $$3 >= 22 {print "yes"}'),yes)
$(error tnc requires GCC 16 or newer, and CC=$(CC) is older or missing; try make CC=gcc-16 CXX=g++-16)
endif
endif

require = $(if $(shell command -v $1),,$(error make $@ requires $1; on Debian, install the package $1))

LIBRARY_SOURCES = $(wildcard src/*/*.c kernels/cpu/*.c kernels/cpu/linalg/*.c \
	kernels/cuda/model/*.c kernels/selftest/*.c)
LIBRARY_OBJECTS = $(LIBRARY_SOURCES:%.c=$(BUILD)/%.o)
CLI_OBJECTS = $(patsubst %.c,$(BUILD)/%.o,$(wildcard cli/*.c cli/commands/*.c))
C_TESTS = $(patsubst %.c,$(BUILD)/%,$(wildcard tests/test_*.c))
SONAME = libtnc.so.0

.PHONY: all deps demo test test-large test-sanitized test-threads lint bench clean
.SECONDARY:
all: $(BUILD)/tnc $(BUILD)/libtnc.so $(BUILD)/libtnc.a

-include kernels/cpu/cpu.mk kernels/cuda/cuda.mk \
	src/distributed/mpi/mpi.mk tests/fuzz/fuzz.mk cli/package.mk

# One set of objects serves the command and both libraries. tnc.h marks what is exported.
$(LIBRARY_OBJECTS): OBJECT_FLAGS = -fPIC -fvisibility=hidden -fno-semantic-interposition

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

# The tests and the command's self-test also call internal functions.
$(BUILD)/libtnc-internal.a: $(LIBRARY_OBJECTS)
	$(RM) $@
	$(AR) qcsT $@ $^

# One object whose internal symbols are local, so that they cannot collide with a program's.
$(BUILD)/libtnc.a: $(LIBRARY_OBJECTS)
	$(CC) -r $^ -o $(BUILD)/libtnc.o
	objcopy --localize-hidden $(BUILD)/libtnc.o
	$(AR) rcs $@ $(BUILD)/libtnc.o

# The CUDA and MPI plug-ins are loaded on demand through the run path of the caller: its own
# directory, or lib/tnc once installed. LD_LIBRARY_PATH takes precedence, which selects the emulator.
$(BUILD)/$(SONAME): $(LIBRARY_OBJECTS)
	$(LINK) -shared -Wl,-soname,$(SONAME),-rpath,'$$ORIGIN:$$ORIGIN/tnc' $^ $(HDF5_SHARED) \
	  $(OTHER_LIBS) -o $@

$(BUILD)/libtnc.so: $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $@

$(BUILD)/tnc: $(CLI_OBJECTS) $(BUILD)/libtnc-internal.a
	$(LINK) $^ -Wl,-rpath,'$$ORIGIN:$$ORIGIN/../lib/tnc' $(LIBS) -o $@

$(BUILD)/tests/test_%: $(BUILD)/tests/test_%.o $(BUILD)/libtnc-internal.a
	$(LINK) $^ -Wl,-rpath,'$$ORIGIN/..' $(LIBS) -o $@

# A locale with a decimal comma.
$(BUILD)/tests/test_io: | $(BUILD)/tests/de_DE.UTF-8
$(BUILD)/tests/de_DE.UTF-8:
	@mkdir -p $(@D)
	localedef -i de_DE -f UTF-8 $@

DEBIAN_PACKAGES = build-essential pkg-config libhdf5-dev libcjson-dev libopenblas-dev \
	bats jq time python3-numpy python3-scipy python3-h5py patchelf libopenmpi-dev openmpi-bin \
	locales $(EXTRA_PACKAGES)

deps:
	@dpkg -s $(DEBIAN_PACKAGES) >/dev/null 2>&1 || { \
	  as_root=$$([ "$$(id -u)" = 0 ] || echo sudo); $$as_root apt-get update && \
	  $$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y $(DEBIAN_PACKAGES); }

# These targets build in a sub-make, which sees the libraries that `deps` has just installed.
AFTER_DEPS = $(filter deps,$(MAKECMDGOALS))

demo: $(AFTER_DEPS)
	$(MAKE) all
	$(BUILD)/tnc contract networks/ising.json --report

test: $(AFTER_DEPS)
	$(MAKE) all emulator $(C_TESTS)
	TNC=$(BUILD)/tnc tests/run $(C_TESTS) $(wildcard tests/*.bats)

test-large: all
	TNC=$(BUILD)/tnc tests/run $(wildcard tests/large/*.bats)

test-sanitized:
	$(MAKE) BUILD=$(BUILD)/sanitized CFLAGS='-O1 -g1' CUDA_ARCHITECTURES=90 \
	  SANITIZE='-fsanitize=address,undefined -fno-sanitize-recover=all' test

# The micro-kernels are linked uninstrumented: they do not synchronize, and take minutes to compile.
THREAD_TESTS = $(addprefix $(BUILD)/threads/tests/test_,thread_pool api_threads io)
test-threads: $(SCALAR_OBJECTS) $(VECTOR_OBJECTS) $(PANEL_OBJECTS)
	$(MAKE) BUILD=$(BUILD)/threads MICROKERNELS=$(MICROKERNELS) CFLAGS='-O1 -g1' \
	  SANITIZE=-fsanitize=thread $(THREAD_TESTS)
	tests/run $(THREAD_TESTS)

lint:
	$(foreach tool,clang-22 clang-format-22 clang-tidy-22,$(call require,$(tool)))
	LINT_FLAGS='$(LANGUAGE) $(INCLUDES) $(WARNINGS)' tests/run .ci/lint

# DATA is the directory with the public networks and circuits; docs/performance.md says which.
PYTHON ?= python3
BENCHES ?= engine prepared commands search split circuit cluster io_scaling
bench: all
	$(if $(DATA),,$(error set DATA to the directory that contains networks/run))
	for bench in $(BENCHES); do \
	  case $$bench in \
	    split) /usr/bin/python3 tests/bench/split.py $(BUILD)/tnc ;; \
	    prepared) $(PYTHON) tests/bench/prepared.py $(BUILD)/libtnc.so ;; \
	    cluster | io_scaling) $(PYTHON) tests/bench/$$bench.py $(BUILD)/tnc ;; \
	    *) $(PYTHON) tests/bench/$$bench.py $(BUILD)/tnc '$(DATA)' ;; \
	  esac || exit; done

clean:
	$(RM) -r $(BUILD)

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
