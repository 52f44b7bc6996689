fn main() -> std::process::ExitCode {
    icepatrol::command_line()
}
