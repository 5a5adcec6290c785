# `make` builds the library and the server, and `make install` installs them under PREFIX.
# `make test` runs the C tests under ASan and UBSan, and `make fuzz` the fuzzers.

BUILD ?= build
PREFIX ?= /usr/local
FUZZ_CC ?= clang
FUZZ_OPTIONS ?= -seed=1 -runs=3000
CFLAGS ?= -O2 -g
REQUIRED = -std=c11 -pthread -Wall -Wextra -Wshadow -Wno-unused-parameter -Iinclude -Isrc -MMD
SANITIZE = -Isim -O1 -g -Werror -fsanitize=address,undefined -fno-sanitize-recover=all
LIBS = -llz4 -lzstd

SOURCES = $(wildcard src/*/*.c)
# Only the tests and fuzzers link the simulated disk and link.
SIMULATED = $(SOURCES) $(wildcard sim/*.c)
SERVER = $(wildcard server/*.c)
TESTS = $(patsubst tests/%.c,$(BUILD)/sanitized/tests/%,$(wildcard tests/test_*.c))
FUZZERS = $(patsubst fuzz/%.c,$(BUILD)/fuzzed/fuzz/%,$(wildcard fuzz/fuzz_*.c))

.PHONY: all install test fuzz clean
.SECONDARY:

all: $(BUILD)/libwalproof.a $(BUILD)/walproof-server

install: all
	install -D -m 755 -t '$(DESTDIR)$(PREFIX)/bin' $(BUILD)/walproof-server
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/lib' $(BUILD)/libwalproof.a
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/include' include/walproof.h
	install -d '$(DESTDIR)$(PREFIX)/lib/pkgconfig'
	sed 's|@PREFIX@|$(PREFIX)|' walproof.pc.in >'$(DESTDIR)$(PREFIX)/lib/pkgconfig/walproof.pc'

$(BUILD)/walproof-server: $(SERVER:%.c=$(BUILD)/%.o) $(BUILD)/libwalproof.a
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/libwalproof.a: $(SOURCES:%.c=$(BUILD)/%.o)
	$(RM) $@
	$(AR) rcs $@ $^

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(REQUIRED) $(CFLAGS) -c $< -o $@

$(BUILD)/sanitized/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(REQUIRED) $(SANITIZE) -c $< -o $@

$(TESTS): %: %.o $(BUILD)/sanitized/tests/support.o $(SIMULATED:%.c=$(BUILD)/sanitized/%.o)
	$(CC) -pthread $(SANITIZE) $^ $(LIBS) -o $@

test: $(TESTS)
	@set -e; for test in $^; do $$test; done

$(BUILD)/fuzzed/%.o: %.c
	@mkdir -p $(@D)
	$(FUZZ_CC) $(REQUIRED) $(SANITIZE) -fsanitize=fuzzer-no-link -c $< -o $@

$(FUZZERS): %: %.o $(patsubst %.c,$(BUILD)/fuzzed/%.o,fuzz/wreck.c tests/support.c $(SIMULATED))
	$(FUZZ_CC) -pthread $(SANITIZE) -fsanitize=fuzzer $^ $(LIBS) -o $@

fuzz: $(FUZZERS:%=%.run)

# An input that fails is saved beside its fuzzer.
%.run: %
	$< -len_control=0 -max_len=600 -artifact_prefix=$<- $(FUZZ_OPTIONS) 2>$<.log || { tail -n 60 $<.log; exit 1; }
	@echo "ok $(<F): $$(grep DONE $<.log)"

clean:
	$(RM) -r $(BUILD)

-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d $(BUILD)/*/*/*/*.d)
