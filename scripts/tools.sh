# Sourced by the other scripts: where the development tools live, and how each is installed.
# shellcheck shell=bash

export HCX_TEST_TOOLS="${HCX_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/hcx-tools}"
CODEX_VERSIONS=(0.177.3 0.148.0)
CLAUDE_VERSION=2.1.358
# Component bytes differ between compilers, so the committed ones name theirs.
GUEST_RUST=1.96.0
GUEST_TARGET=wasm32-unknown-unknown
MACOS_TARGET=aarch64-apple-darwin

have() { command -v "$1" >/dev/null; }

install_system_packages() {
  local missing=() pair sudo=()
  for pair in cc:build-essential curl:curl git:git npm:npm ip:iproute2 unshare:util-linux tmux:tmux strace:strace faketime:faketime \
    chromium:chromium firefox-esr:firefox-esr /usr/bin/time:time haproxy:haproxy systemd-analyze:systemd mkfs.exfat:exfatprogs mount.exfat-fuse:exfat-fuse \
    bwrap:bubblewrap socat:socat openssl:openssl pgbouncer:pgbouncer microsocks:microsocks; do
    PATH="$PATH:/usr/sbin:/sbin" have "${pair%%:*}" || missing+=("${pair#*:}")
  done
  compgen -G "/usr/lib/postgresql/*/bin/initdb" >/dev/null || missing+=(postgresql)
  python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
  [ ${#missing[@]} -gt 0 ] || return 0
  if ! have apt-get; then
    echo "Install these packages, then run this again: ${missing[*]}" >&2
    return 1
  fi
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "${missing[@]}"
}

install_codex() {
  local version prefix
  for version in "${CODEX_VERSIONS[@]}"; do
    prefix="$HCX_TEST_TOOLS/codex-$version"
    [ -x "$prefix/node_modules/.bin/codex" ] ||
      npm install --no-audit --no-fund --prefix "$prefix" "@openai/codex@$version"
  done
}

install_claude() {
  local prefix="$HCX_TEST_TOOLS/claude-$CLAUDE_VERSION"
  [ -e "$prefix/node_modules/.bin/claude" ] ||
    npm install --no-audit --no-fund --prefix "$prefix" "@anthropic-ai/claude-code@$CLAUDE_VERSION"
}

# Links PostgreSQL's programs, and makes the cluster that each test starts a copy of. PostgreSQL will not run as root, so
# it gets a user namespace in which it is somebody else.
install_postgres() {
  local folder="$HCX_TEST_TOOLS/postgres" bin
  bin="${HCX_TEST_POSTGRES_BIN:-$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)}"
  [ "$(readlink "$folder/bin")" != "$bin" ] || return 0
  rm -rf "$folder"
  mkdir -p "$folder"
  local as_user=(unshare --user --map-user=nobody --map-group=65534)
  [ "$(id -u)" = 0 ] || as_user=()
  "${as_user[@]}" "$bin/initdb" --no-sync --username admin --auth-local trust --auth-host scram-sha-256 --encoding UTF8 \
    --locale C --wal-segsize 1 "$folder/template" >/dev/null
  printf '%s\n' "CREATE ROLE hcx LOGIN PASSWORD 'tiger-lily'" "CREATE DATABASE team OWNER hcx" |
    "${as_user[@]}" "$bin/postgres" --single -D "$folder/template" postgres >/dev/null
  ln -s "$bin" "$folder/bin"
}

# A `psql` that is recent enough for every URL that the tests compare hcx with. The system's serves where there is no micromamba.
install_psql() {
  local prefix="$HCX_TEST_TOOLS/psql"
  if [ -x "$prefix/bin/psql" ]; then
    return
  elif have micromamba; then
    micromamba create -q -y -p "$prefix" -c conda-forge postgresql=17
  else
    ln -sfn postgres "$prefix"
  fi
}

# Sets GUEST_BIN to the folder that holds the pinned toolchain.
install_guest_toolchain() {
  if have micromamba; then
    local prefix="$HCX_TEST_TOOLS/rust-$GUEST_RUST"
    [ -d "$prefix/lib/rustlib/$GUEST_TARGET" ] ||
      micromamba create -q -y -p "$prefix" -c conda-forge "rust=$GUEST_RUST" "rust-std-$GUEST_TARGET=$GUEST_RUST"
    GUEST_BIN="$prefix/bin"
  else
    rustup toolchain install "$GUEST_RUST" --no-self-update --profile minimal -c clippy -t "$GUEST_TARGET"
    GUEST_BIN="$(dirname "$(rustup which --toolchain "$GUEST_RUST" rustc)")"
  fi
}

guest_cargo() { PATH="$GUEST_BIN:$PATH" RUSTC="$GUEST_BIN/rustc" "$GUEST_BIN/cargo" "$@"; }

# What compiles the host for macOS without a Mac: the pinned toolchain's library for it, and Zig as the C compiler.
install_macos_target() {
  local zig="$HCX_TEST_TOOLS/zig"
  install_guest_toolchain
  if [ -d "$GUEST_BIN/../lib/rustlib/$MACOS_TARGET" ]; then
    :
  elif have micromamba; then
    micromamba install -q -y -p "${GUEST_BIN%/bin}" -c conda-forge "rust-std-$MACOS_TARGET=$GUEST_RUST"
  else
    rustup target add --toolchain "$GUEST_RUST" "$MACOS_TARGET"
  fi
  if [ ! -x "$zig/bin/python-zig" ]; then
    python3 -m venv "$zig"
    "$zig/bin/pip" install --quiet ziglang==0.15.2
  fi
}

# The componentizers and type checkers for policies in JavaScript and Python. Their programs are linked in one folder.
install_script_toolchains() {
  local js="$HCX_TEST_TOOLS/js" python="$HCX_TEST_TOOLS/python"
  [ -x "$js/node_modules/.bin/tsc" ] ||
    npm install --no-audit --no-fund --prefix "$js" @bytecodealliance/jco@1.42.0 typescript@7.1.2
  if [ ! -x "$python/bin/ruff" ]; then
    python3 -m venv "$python"
    "$python/bin/pip" install --quiet componentize-py==0.25.1 mypy==2.5.0 ruff==0.17.8
  fi
  mkdir -p "$HCX_TEST_TOOLS/bin"
  ln -sf "$js"/node_modules/.bin/{jco,tsc} "$python"/bin/{componentize-py,mypy,ruff} "$(command -v node)" "$HCX_TEST_TOOLS/bin"
  install_guest_toolchain
  ln -sfn "$GUEST_BIN" "$HCX_TEST_TOOLS/guest-bin"
}

# What drives, checks and lints the dashboard, and the MCP conformance suite, which needs Node.js 22.
install_web_tools() {
  local web="$HCX_TEST_TOOLS/web" node
  # Later versions of Playwright send a command that Debian's Firefox does not know yet.
  [ -d "$web/node_modules/playwright-for-firefox" ] ||
    npm install --no-audit --no-fund --prefix "$web" playwright-core@1.66.1 playwright-for-firefox@npm:playwright-core@1.61.1 \
      oxlint@1.99.0 preact@10.29.8 uplot@1.6.32 \
      @modelcontextprotocol/conformance@0.1.16 json-schema-to-typescript@17.0.2
  node="$(command -v node)"
  if [ "$(node -p 'parseInt(process.versions.node)')" -lt 22 ]; then
    node="$HCX_TEST_TOOLS/node/bin/node"
    have micromamba || { echo "Install Node.js 22 or later, then run this again." >&2 && return 1; }
    [ -x "$node" ] || micromamba create -q -y -p "$HCX_TEST_TOOLS/node" -c conda-forge nodejs=22
  fi
  ln -sf "$node" "$web/node"
}

# A real project for a mission to work on, and the test runner that it needs.
install_sample_project() {
  local folder="$HCX_TEST_TOOLS/sample-project"
  [ ! -f "$folder/cachetools-5.5.2.tar.gz" ] || return 0
  python3 -m venv "$folder/venv"
  "$folder/venv/bin/pip" install --quiet pytest==8.3.5 pytest-cov==6.1.1
  "$folder/venv/bin/pip" download --quiet --no-deps --no-binary cachetools --dest "$folder" cachetools==5.5.2
}

# The embedding model that `hcx memory model install` downloads. The tests serve it on loopback, and hcx checks its digest.
install_embedding_model() {
  local model=Xenova/all-MiniLM-L6-v2 file path
  for file in tokenizer.json onnx/model_quantized.onnx; do
    path="$HCX_TEST_TOOLS/embedding-model/$file"
    [ ! -f "$path" ] || continue
    curl --fail --silent --show-error --location --retry 3 --create-dirs --output "$path.part" \
      "${HF_ENDPOINT:-https://huggingface.co}/$model/resolve/751bff37182d3f1213fa05d7196b954e230abad9/$file"
    mv "$path.part" "$path"
  done
}

# Lints the workflow. It comes from conda-forge where micromamba is present, and else from its makers' container image.
actionlint() {
  if have micromamba; then
    [ -x "$HCX_TEST_TOOLS/actionlint/bin/actionlint" ] ||
      micromamba create -q -y -p "$HCX_TEST_TOOLS/actionlint" -c conda-forge actionlint
    "$HCX_TEST_TOOLS/actionlint/bin/actionlint"
  else
    docker run --rm -v "$PWD:/repo" -w /repo rhysd/actionlint:1.7.7
  fi
}

install_deployment_linters() {
  [ -x "$HCX_TEST_TOOLS/dockerfile/node_modules/.bin/dockerfile-utils" ] ||
    npm install --no-audit --no-fund --prefix "$HCX_TEST_TOOLS/dockerfile" dockerfile-utils@0.16.3
  if have micromamba && [ ! -d "$HCX_TEST_TOOLS/compose" ]; then
    micromamba create -q -y -p "$HCX_TEST_TOOLS/compose" -c conda-forge docker-compose
  fi
}

# It comes from conda-forge where micromamba is present, and else with Docker. Checking a file needs no engine.
compose() {
  if have micromamba; then
    "$(find "$HCX_TEST_TOOLS/compose" -type f -name docker-compose -print -quit)" "$@"
  else
    docker compose "$@"
  fi
}

# The oldest git that hcx supports. It comes from conda-forge, unless it is the system's own.
install_oldest_git() {
  local prefix="$HCX_TEST_TOOLS/git-2.34"
  [ ! -x "$prefix/bin/git" ] || return 0
  if git version | grep -q ' 2\.34\.'; then
    mkdir -p "$prefix/bin" && ln -s "$(command -v git)" "$prefix/bin/git"
  else
    have micromamba || { echo "Install micromamba, or put git 2.34 at $prefix/bin/git. Then run this again." >&2 && return 1; }
    micromamba create -q -y -p "$prefix" -c conda-forge git=2.34.1
  fi
}
