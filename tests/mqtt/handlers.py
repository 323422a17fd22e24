from collections import deque

from offnorm_drivers.broker.connection import Handler, Message


class Scripted(Handler):
    """Publishes what is put in `outgoing`, and notes everything that happens."""

    def __init__(self, *topics):
        self.topics = topics
        self.outgoing = deque()
        self.messages, self.receipts, self.subscriptions = [], [], []
        self.wills = self.losses = 0

    def will(self):
        self.wills += 1
        return Message("will", str(self.wills).encode(), 1)

    def connected(self, session):
        for topic in self.topics:
            session.subscribe(topic, 1)

    def tick(self, session):
        while self.outgoing and session.room:
            session.publish(self.outgoing.popleft())

    def message(self, session, message):
        self.messages.append(message)

    def receipt(self, session, ticket, refusal):
        self.receipts.append(refusal)

    def subscribed(self, session, topic, refusal):
        self.subscriptions.append((topic, refusal))

    def closing(self, session):
        session.publish(Message("goodbye", b"bye", 1))

    def disconnected(self):
        self.losses += 1
