"""What the whole job costs: the real daemon beside a bare polling loop and modpoll."""
