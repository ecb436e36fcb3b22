# The MPI plug-in, which is loaded on demand. MPICC selects the MPI implementation.
MPICC ?= $(shell command -v mpicc)

.PHONY: mpi
all: mpi

ifeq ($(MPICC),)
mpi:
	@echo "mpicc was not found, so tnc is built without --mpi"
else
mpi: $(BUILD)/libtnc-mpi.so

$(BUILD)/libtnc-mpi.so: src/distributed/mpi/mpi_plugin.c src/distributed/mpi/mpi_plugin.h
	@mkdir -p $(@D)
	$(MPICC) -std=c23 -Iinclude -Isrc $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -fPIC -shared $(LDFLAGS) $< -o $@
endif
