# Each target installs the programs it needs: see scripts/tools.
WITH_TOOLS = tools=$$(scripts/tools) && PATH=$$tools:$$PATH
WITH_LINTERS = tools=$$(scripts/tools --lint) && PATH=$$tools:$$PATH
PYTHON_SCRIPTS = $(sort $(wildcard scripts/*.py) $(shell grep -rl '^.!.*python3$$' scripts))

# The cluster tests mostly wait, so more of them run at once than there are cores.
export RUST_TEST_THREADS ?= 5

.PHONY: test test-ui test-pods test-flux bench lint audit demo crds reference

# Each of them has a control plane, which needs a third less CPU with these settings of Go.
test:
	$(WITH_TOOLS) GOGC=400 GOMAXPROCS=1 cargo test --locked --no-fail-fast

# The web page, with chromium and chromedriver on PATH. SCREENSHOTS=FOLDER keeps a picture of each screen.
test-ui:
	scripts/tools --ui >/dev/null
	$(WITH_TOOLS) RUST_TEST_THREADS=2 cargo test --locked --test ui

# On a real kubelet, which needs root.
test-pods:
	cargo test --locked --test pods --config 'target."cfg(unix)".runner="scripts/with-node"'

# Beside Flux's own controllers, from the folder FLUX_CONTROLLERS. Going back to them takes two minutes.
test-flux:
	$(WITH_TOOLS) TEST_PATIENCE=200 RUST_TEST_THREADS=3 cargo test --locked --test flux

# A quarter of an hour or more, on a machine that does nothing else. PARTS="one fleet" runs only those,
# and PARTS=flux the comparison with the controllers in the folder FLUX_CONTROLLERS.
bench:
	$(WITH_TOOLS) cargo bench --locked --bench sync -- $(PARTS)

lint:
	cargo fmt --all --check
	$(WITH_LINTERS) shellcheck $$(grep -rlE '^#!.*(ba)?sh$$' .ci scripts)
	$(WITH_LINTERS) ruff check --no-cache $(PYTHON_SCRIPTS)
	$(WITH_LINTERS) ruff format --no-cache --check $(PYTHON_SCRIPTS)
	$(WITH_LINTERS) mypy --strict --scripts-are-modules --cache-dir=/dev/null $(PYTHON_SCRIPTS)
	$(WITH_LINTERS) oxlint --deny-warnings -D correctness -D suspicious src/ui/assets
	$(WITH_LINTERS) tsc --noEmit --strict --allowJs --checkJs --target esnext --moduleDetection force src/ui/assets/page.js
	$(WITH_LINTERS) actionlint
	$(WITH_LINTERS) cargo-deny --locked check bans licenses sources
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --test pods --test ui --test flux -- -D warnings

# It fetches the RustSec database.
audit:
	$(WITH_LINTERS) cargo-deny --locked check advisories

# `make demo STAY=1` leaves it running, and prints the command for its web page.
demo:
	cargo build --locked
	PATH="$${CARGO_TARGET_DIR:-target}/debug:$$PATH" scripts/demo $(if $(STAY),--stay)

# Rewrites config/crds.yaml from the types in src/api.
crds:
	UPDATE_CRDS=1 cargo test --locked --lib api::crd

# Rewrites docs/commands.md from the commands in src/cli.
reference:
	UPDATE_REFERENCE=1 cargo test --locked --lib cli::reference
