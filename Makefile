# make demo      build, write a sample lakehouse, and show its health
# make test      start the test services and run every test (ARGS=name runs some)
# make lint      rustfmt, clippy, shellcheck, ruff and mypy
# make build     target/release/icepatrol
# make install   copy it to PREFIX/bin, and DuckDB to PREFIX/lib/icepatrol
#
# Each fetches what it lacks, and says so. Set DUCKDB_LIB_DIR to link a DuckDB library of your own.

PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
# Cargo features for test, lint, build and install.
FEATURES ?=

TARGET := $(or $(CARGO_TARGET_DIR),target)
FLAGS := --locked --no-default-features
FULL := $(FLAGS) $(if $(FEATURES),--features "$(FEATURES)")
export DUCKDB_LIB_DIR := $(shell scripts/duckdb.sh where)

.PHONY: help demo test lint build install toolchain duckdb postgres
.NOTPARALLEL:

help:
	@sed -n '/^$$/q; s/^# \{0,1\}//p' Makefile

# The debug profile compiles soonest, and `make test` reuses it.
demo: toolchain duckdb postgres
	cargo build $(FLAGS)
	"$(TARGET)/debug/icepatrol" demo

test: toolchain duckdb postgres
	cargo test $(FULL) --no-run
	scripts/test.sh $(FULL) -- $(ARGS)

lint: toolchain duckdb
	cargo fmt --check
	scripts/lint.sh
	cargo clippy $(FULL) --all-targets -- -D warnings

build: toolchain duckdb
	cargo build $(FULL) --release

# A staged install (DESTDIR) is for another machine, so it leaves this one's Postgres alone.
install: build $(if $(DESTDIR),,postgres)
	scripts/install.sh "$(TARGET)/release/icepatrol" "$(DESTDIR)$(PREFIX)"

toolchain:
	@scripts/toolchain.sh

duckdb:
	@scripts/duckdb.sh fetch

postgres:
	@scripts/postgres.sh
