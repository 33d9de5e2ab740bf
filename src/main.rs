fn main() -> std::process::ExitCode {
    static_pod_operator::operator_main()
}
