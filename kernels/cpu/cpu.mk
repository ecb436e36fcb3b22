# The inner loops are compiled once for each element type (numbered as in tnc_dtype), and those that
# use vectors again for each instruction set.
ISAS := portable $(if $(filter x86_64%,$(shell $(CC) -dumpmachine)),avx2 avx512)
ISA_FLAGS_avx2 = -mavx2 -mfma
ISA_FLAGS_avx512 = -mavx512f -mavx512vl -mavx512dq -mfma
ISA_VARIANTS = $(foreach isa,$(ISAS),$(foreach type,0 1 2 3,$(isa)_$(type)))
MICROKERNELS = $(BUILD)/kernels/cpu/microkernels
SCALAR_OBJECTS = $(foreach type,0 1 2 3 4,$(MICROKERNELS)/scalar_$(type).o)
VECTOR_OBJECTS = $(ISA_VARIANTS:%=$(MICROKERNELS)/vector_%.o)
PANEL_OBJECTS = $(ISA_VARIANTS:%=$(MICROKERNELS)/panel_%.o)
LIBRARY_OBJECTS += $(SCALAR_OBJECTS) $(VECTOR_OBJECTS) $(PANEL_OBJECTS)

COMPILE_VARIANT = $(COMPILE) -DTYPE_NUMBER=$(lastword $(subst _, ,$*)) \
	-DKERNELS=cpu_$(basename $(@F)) -c $< -o $@
VECTOR_FLAGS = -g0 -ffp-contract=fast $(ISA_FLAGS_$(firstword $(subst _, ,$*)))
# The other sanitizer checks would spill a tile from the registers, and make it 50 times slower.
ADDRESS_CHECKS_ONLY = -O2 -fno-sanitize=undefined -fno-sanitize-address-use-after-scope

$(SCALAR_OBJECTS): $(MICROKERNELS)/scalar_%.o: kernels/cpu/microkernels/scalar.c
	@mkdir -p $(@D)
	$(COMPILE_VARIANT)

$(VECTOR_OBJECTS): $(MICROKERNELS)/vector_%.o: kernels/cpu/microkernels/vector.c
	@mkdir -p $(@D)
	$(COMPILE_VARIANT) $(VECTOR_FLAGS) $(if $(SANITIZE),$(ADDRESS_CHECKS_ONLY))

$(PANEL_OBJECTS): $(MICROKERNELS)/panel_%.o: kernels/cpu/microkernels/panel_factorization.c
	@mkdir -p $(@D)
	$(COMPILE_VARIANT) $(VECTOR_FLAGS)
