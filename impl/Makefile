# `make` builds the library and the server. `make test` runs the C tests under ASan and UBSan.

BUILD ?= build
CFLAGS ?= -O2 -g
REQUIRED = -std=c11 -pthread -Wall -Wextra -Wshadow -Wno-unused-parameter -Iinclude -Isrc -MMD
SANITIZE = -O1 -g -Werror -fsanitize=address,undefined -fno-sanitize-recover=all
LIBS = -llz4 -lzstd

SOURCES = $(wildcard src/*.c)
SERVER = $(wildcard server/*.c)
TESTS = $(patsubst tests/%.c,$(BUILD)/sanitized/tests/%,$(wildcard tests/test_*.c))

.PHONY: all test clean
.SECONDARY:

all: $(BUILD)/libwalproof.a $(BUILD)/walproof-server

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

$(TESTS): %: %.o $(BUILD)/sanitized/tests/support.o $(SOURCES:%.c=$(BUILD)/sanitized/%.o)
	$(CC) -pthread $(SANITIZE) $^ $(LIBS) -o $@

test: $(TESTS)
	@set -e; for test in $^; do $$test; done

clean:
	$(RM) -r $(BUILD)

-include $(wildcard $(BUILD)/*/*.d $(BUILD)/sanitized/*/*.d)
