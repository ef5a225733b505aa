version: "2"

linters:
  default: standard
  enable: [depguard]
  settings:
    # The layers of docs/architecture.md. A rule denies a prefix and allows some packages under it;
    # a name that ends in $ is that package alone. Tests may import anything.
    depguard:
      rules:
        foundation:
          list-mode: lax
          files: ["${config-path}/internal/**", "!${config-path}/internal/host/**", "!${config-path}/internal/client/**", "!${config-path}/internal/testenv/**", "!$test"]
          deny: [{pkg: tilec, desc: "internal lies below the compiler; what drives it goes in internal/host"}]
          allow: [tilec/internal/atomicfile, tilec/internal/cost, tilec/internal/diag, tilec/internal/formula, tilec/internal/menu, tilec/ir/elem]
        ir:
          list-mode: lax
          files: ["${config-path}/ir/**", "!$test"]
          deny: [{pkg: tilec, desc: "ir lies below the rest of the compiler"}]
          allow: [tilec/internal/diag, tilec/internal/formula, tilec/ir]
        dsl:
          list-mode: lax
          files: ["${config-path}/dsl/**", "!$test"]
          deny: [{pkg: tilec, desc: "of the compiler, dsl knows only ir"}]
          allow: [tilec/dsl, tilec/internal/abi, tilec/internal/diag, tilec/internal/formula, tilec/internal/symbols, tilec/ir]
        passes:
          list-mode: lax
          files: ["${config-path}/passes/**", "!$test"]
          deny: [{pkg: tilec, desc: "of the compiler, passes knows only ir"}]
          allow: [tilec/internal/abi, tilec/internal/cost, tilec/internal/diag, tilec/internal/formula, tilec/internal/menu, tilec/internal/planned, tilec/ir, tilec/passes/internal]
        lower:
          list-mode: lax
          files: ["${config-path}/lower/**", "!$test"]
          deny: [{pkg: tilec, desc: "of the compiler, lower knows only ir"}]
          allow: [tilec/internal/bundle, tilec/internal/child, tilec/internal/diag, tilec/ir, tilec/lower/internal]
        runtime:
          list-mode: lax
          files: ["${config-path}/runtime/**", "!$test"]
          deny: [{pkg: tilec, desc: "the runtime needs no compiler"}]
          allow: [tilec/internal/abi, tilec/internal/atomicfile, tilec/internal/diag, tilec/internal/formula, tilec/internal/isa, tilec/internal/prediction, tilec/ir/elem, tilec/runtime]
        emulator:
          list-mode: lax
          files: ["${config-path}/runtime/emu/**", "!$test"]
          deny: [{pkg: tilec, desc: "the emulator shares nothing with the compiler, so that both cannot be wrong together"}]
          allow: [tilec/internal/isa, tilec/internal/prediction, tilec/runtime$, tilec/runtime/emu]
        host:
          list-mode: lax
          files: ["${config-path}/internal/host/**", "!$test"]
          deny:
            - {pkg: tilec$, desc: "internal/host lies below the API"}
            - {pkg: tilec/internal/client, desc: "internal/host lies below the API"}
        clients:
          list-mode: lax
          files: ["${config-path}/cmd/**", "${config-path}/internal/client/**", "!$test"]
          deny: [{pkg: tilec, desc: "the command is a client of the API"}]
          allow: [tilec$, tilec/cmd, tilec/internal/atomicfile, tilec/internal/child, tilec/internal/client, tilec/internal/host/explain, tilec/internal/host/lsp, tilec/internal/host/tuning, tilec/internal/prediction, tilec/internal/strided, tilec/ir/elem, tilec/runtime/tensorfile, tilec/stdlib]
        examples:
          list-mode: lax
          files: ["${config-path}/examples/**", "!$test"]
          deny: [{pkg: tilec, desc: "an example uses only the API"}]
          allow: [tilec$, tilec/checkpoint, tilec/stdlib]

        # Within passes: edit, subscript, then rows, normalize, contract and plan, then tiles, then threads.
        edit:
          list-mode: lax
          files: ["${config-path}/passes/internal/edit/**", "!$test"]
          deny: [{pkg: tilec/passes, desc: "edit lies below the other packages of passes"}]
        subscript:
          list-mode: lax
          files: ["${config-path}/passes/internal/subscript/**", "!$test"]
          deny: [{pkg: tilec/passes, desc: "subscript knows only edit"}]
          allow: [tilec/passes/internal/edit]
        analyses:
          list-mode: lax
          files: ["${config-path}/passes/internal/normalize/**", "${config-path}/passes/internal/contract/**", "${config-path}/passes/internal/rows/**", "${config-path}/passes/internal/plan/**", "!$test"]
          deny:
            - {pkg: tilec/passes/internal/tiles, desc: "what leads up to a plan knows no pass that carries it out"}
            - {pkg: tilec/passes/internal/threads, desc: "what leads up to a plan knows no pass that carries it out"}
            - {pkg: tilec/passes/internal/order, desc: "what leads up to a plan knows no pass that carries it out"}
        tiles:
          list-mode: lax
          files: ["${config-path}/passes/internal/tiles/**", "!$test"]
          deny:
            - {pkg: tilec/passes/internal/threads, desc: "the passes on tiles come before those on threads"}
            - {pkg: tilec/passes/internal/order, desc: "the passes on tiles come before those on threads"}
        chooser:
          list-mode: lax
          files: ["${config-path}/passes/internal/choose/**", "!$test"]
          deny:
            - {pkg: tilec/passes/internal/tiles, desc: "the chooser tries a plan through the function that package passes gives it"}
            - {pkg: tilec/passes/internal/threads, desc: "the chooser tries a plan through the function that package passes gives it"}
            - {pkg: tilec/passes/internal/order, desc: "the chooser tries a plan through the function that package passes gives it"}
        plan-readers:
          list-mode: lax
          files: ["${config-path}/passes/internal/**", "!${config-path}/passes/internal/choose/**", "!$test"]
          deny:
            - {pkg: tilec/passes/internal/choose, desc: "only package passes calls the chooser; the passes read its plan"}
        verifiers:
          list-mode: lax
          files: ["${config-path}/passes/internal/protocol/**", "${config-path}/passes/internal/simtcheck/**", "!$test"]
          deny: [{pkg: tilec/passes, desc: "a verifier shares nothing with the passes that it checks"}]

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
