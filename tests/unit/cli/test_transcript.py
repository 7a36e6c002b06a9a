import subprocess

from nasop.cli.transcript import quoted


def test_a_shell_reads_a_quoted_word_back_and_a_terminal_sees_only_text():
    words = ["", "a b", "it's", "$HOME", "a\nb\\n'", "\x1b[31mc", "é\u202eb"]
    line = " ".join(map(quoted, words))
    assert line.isprintable()
    read = subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], capture_output=True, check=True)
    assert read.stdout.decode().split("\0")[:-1] == words
