# `make fuzz` runs each tests/fuzz/fuzz_NAME.c under libFuzzer and the sanitizers, seeded with the
# files in tests/fuzz/NAME. Corpora, logs and failing inputs stay in build/fuzz.
FUZZ_SECONDS ?= 600
FUZZERS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))

.PHONY: fuzz
fuzz:
	$(call require,clang-22)
	$(MAKE) BUILD=$(BUILD)/fuzz CC=clang-22 CFLAGS='-O1 -g' \
	  SANITIZE='-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all' \
	  $(FUZZERS:%=$(BUILD)/fuzz/fuzz_%)
	FUZZ_SECONDS=$(FUZZ_SECONDS) tests/run $(FUZZERS:%=$(BUILD)/fuzz/fuzz_%)

# Only the readers are linked: the kernels would take minutes to compile this way.
FUZZ_SOURCES = $(filter-out src/array/hash.c src/io/container_file.c, \
	$(wildcard $(patsubst %,src/%/*.c,base array network plan io circuit)))

# fuzz_checkpoint.c defines stubs of the functions in hash.c.
$(BUILD)/fuzz_checkpoint: $(patsubst %,$(BUILD)/src/%.o, \
	$(addprefix contract/,epilogue output_blocks partial_sum) io/container_file \
	$(addprefix distributed/,merge_parts checkpoint))

$(BUILD)/fuzz_%: $(BUILD)/tests/fuzz/fuzz_%.o $(FUZZ_SOURCES:%.c=$(BUILD)/%.o)
	$(LINK) -fsanitize=fuzzer $^ $(LIBS) -o $@
