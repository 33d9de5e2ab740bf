fn main() -> std::process::ExitCode {
    static_pod_operator::plugin_main()
}
