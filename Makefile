# make demo      build, write a sample lakehouse, and show its health
# make test      the tests that need only Postgres and Python, on the build of demo (ARGS=name runs some)
# make test-all  every test: adds S3, catalogs, Trino, Spark, the browser and Lance
# make lint      rustfmt, clippy, shellcheck, ruff and mypy
# make faults    the fault run at full size
# make bench     the benchmarks, beside DuckDB, Trino, Spark and PyIceberg (ROWS=million runs some)
# make build     target/release/icepatrol
# make install   copy it to PREFIX/bin, and DuckDB to PREFIX/lib/icepatrol
# make dist      package it in target/dist, as an archive and a Python wheel
#
# test-all, lint, install, dist and bench include Lance, which takes several times as long to compile. FEATURES= leaves
# it out, and FEATURES=lance adds it to demo and build.
#
# Each fetches what it lacks, and says so. Set DUCKDB_LIB_DIR to link a DuckDB library of your own.

PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
# Cargo features. A target's value reaches its prerequisites too.
test-all lint install dist bench: FEATURES ?= lance

TARGET := $(or $(CARGO_TARGET_DIR),target)
NO_FEATURES = --locked --no-default-features
FLAGS = $(NO_FEATURES) $(if $(FEATURES),--features "$(FEATURES)")
# Where scripts/toolchain.sh puts protoc if it may not install a package.
export PATH := $(PATH):$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/icepatrol/protobuf/bin
export DUCKDB_LIB_DIR := $(shell scripts/duckdb.sh where)
# jemalloc's build runs make, which would take the variables on this command line, such as PREFIX, for its own.
MAKEOVERRIDES =

.PHONY: help demo test test-all faults bench lint build install dist toolchain duckdb postgres
.NOTPARALLEL:

help:
	@sed -n '/^$$/q; s/^# \{0,1\}//p' Makefile

# The debug profile compiles soonest.
demo: toolchain duckdb postgres
	cargo build $(FLAGS)
	"$(TARGET)/debug/icepatrol" demo

test: toolchain duckdb postgres
	cargo test $(FLAGS) --no-run
	scripts/test.sh basic $(FLAGS) -- $(ARGS)

test-all: toolchain duckdb postgres
	cargo test $(FLAGS) --no-run
	scripts/test.sh all $(FLAGS) -- $(ARGS)

faults: toolchain duckdb postgres
	ICEPATROL_FAULT_TABLES=2000 ICEPATROL_FAULT_WORKERS=8 scripts/test.sh faults $(FLAGS) --test suite -- faults:: --nocapture

bench: build
	scripts/bench.sh "$(TARGET)/release/icepatrol" $(ROWS)

lint: toolchain duckdb
	cargo fmt --check
	scripts/lint.sh
	cargo clippy $(NO_FEATURES) --all-targets -- -D warnings
	$(if $(FEATURES),cargo clippy $(FLAGS) --all-targets -- -D warnings)

build: toolchain duckdb
	cargo build $(FLAGS) --release

# A staged install (DESTDIR) is for another machine, so it leaves this one's Postgres alone.
install: build $(if $(DESTDIR),,postgres)
	scripts/install.sh "$(TARGET)/release/icepatrol" "$(DESTDIR)$(PREFIX)"

dist: build
	scripts/dist.sh "$(TARGET)/release/icepatrol" "$(TARGET)/dist"

toolchain:
	@scripts/toolchain.sh $(FEATURES)

duckdb:
	@scripts/duckdb.sh fetch

postgres:
	@scripts/postgres.sh
