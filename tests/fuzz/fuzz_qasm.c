#include "tests/fuzz/circuit.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_circuit(tnc_qasm_parse, data, size);
}
