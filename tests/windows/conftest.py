import command
import twin


def pytest_configure():
    command.launch = twin.on_both


def pytest_terminal_summary(terminalreporter):
    runs, wrote = len(twin.compared), sum(twin.compared)
    terminalreporter.write_line(f"mxcvt.exe did as Linux's in {runs} runs, of which {wrote} wrote")
