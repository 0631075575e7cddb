"""A filter on pymilter and libmilter that writes down what it is told: pymilter_filter.py PORT FILE"""

import pickle
import sys

import Milter


class Witness(Milter.Base):
    @Milter.noreply
    def connect(self, name, family, address):
        self.address = address[0]
        return Milter.CONTINUE

    @Milter.noreply
    def hello(self, name):
        self.helo = name
        return Milter.CONTINUE

    @Milter.noreply
    def envfrom(self, sender, *_):
        self.sender = sender
        self.login, self.recipients, self.headers, self.chunks = self.getsymval("{auth_authen}"), [], [], []
        return Milter.CONTINUE

    @Milter.noreply
    def envrcpt(self, address, *_):
        self.recipients.append(address)
        return Milter.CONTINUE

    @Milter.noreply
    @Milter.decode("bytes")
    def header(self, name, value):
        self.headers.append((name, value))
        return Milter.CONTINUE

    @Milter.noreply
    def body(self, chunk):
        self.chunks.append(chunk)
        return Milter.CONTINUE

    def eom(self):
        with open(sys.argv[2], "ab") as file:
            session = ((self.address, self.helo), self.login, self.sender, self.getsymval("i"))
            pickle.dump((*session, self.recipients, self.headers, self.chunks), file)
        return Milter.CONTINUE


if __name__ == "__main__":
    Milter.factory = Witness
    Milter.runmilter("witness", f"inet:{sys.argv[1]}@127.0.0.1")
