using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  services = [
    (name = "main", worker = (
      modules = [(name = "worker", esModule = embed "bundled.js")],
      compatibilityDate = "COMPATIBILITY_DATE",
      compatibilityFlags = ["nodejs_compat"],
      bindings = [
        (name = "DATABASE_URL", fromEnvironment = "DATABASE_URL"),
        (name = "BANK_URL", fromEnvironment = "BANK_URL"),
      ],
    )),
    (name = "internet", network = (allow = ["local"])),
  ],
  sockets = [(name = "http", http = (), service = "main")],
);
