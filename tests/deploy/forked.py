"""`netsim` commands as processes that start at once, forked from one that has imported it all."""

import multiprocessing
import os
import sys


class Forked:
    """As much of `subprocess.Popen` as the tests use. It draws no report, which takes seconds."""

    def __init__(self, words, home, log, env):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["tests.deploy.warm"])
        self._process = context.Process(target=_main, args=(words, home, log, env))
        self._process.start()

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self._process.pid, number)

    def kill(self):
        self._process.kill()


def _main(words, home, log, env):
    from netsim import cli
    from netsim.report import site

    os.chdir(home)
    os.environ.update(env)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv[1:], site.draw_site_report = words, lambda *_: []
    cli.main()
