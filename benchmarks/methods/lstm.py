"""Vanilla and stacked LSTM forecasters, which see the same window as WTM."""

import copy

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from offnorm.methods.wtm import WINDOW

UNITS = 32
BATCH = 64
LEARNING_RATE = 0.005
MAX_EPOCHS = 40
PATIENCE = 5
VALIDATION_SHARE = 0.2


class Network(torch.nn.Module):
    def __init__(self, layers: int) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(1, UNITS, num_layers=layers, batch_first=True)
        self.output = torch.nn.Linear(UNITS, 1)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        return self.output(self.lstm(windows[..., None])[0][:, -1])[:, 0]


def lstm(values: np.ndarray, train_rows: int, layers: int) -> np.ndarray:
    """One-step forecasts of the whole series, from a network trained on its first rows."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    # Centring each window lets the network follow levels that it never saw in training.
    windows = sliding_window_view(values[:-1], WINDOW)
    centres = windows.mean(axis=1)
    examples = train_rows - WINDOW
    unit = (values[WINDOW:] - centres)[:examples].std() or 1.0
    inputs = torch.tensor((windows - centres[:, None]) / unit, dtype=torch.float32)
    targets = torch.tensor((values[WINDOW:] - centres) / unit, dtype=torch.float32)

    network = _train(Network(layers), inputs[:examples], targets[:examples])
    with torch.no_grad():
        offsets = torch.cat([network(batch) for batch in inputs.split(1024)]).numpy()
    return np.concatenate([np.full(WINDOW, np.nan), centres + offsets * unit])


def _train(network: Network, inputs: torch.Tensor, targets: torch.Tensor) -> Network:
    """The network as it stood when it did best on the last of the examples, which it never fits."""
    fitted = int(len(inputs) * (1 - VALIDATION_SHARE))
    optimiser = torch.optim.Adam(network.parameters(), lr=LEARNING_RATE)
    best, best_loss, best_epoch = network, np.inf, 0
    for epoch in range(MAX_EPOCHS):
        for batch in torch.randperm(fitted).split(BATCH):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(network(inputs[batch]), targets[batch]).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
        with torch.no_grad():
            loss = torch.nn.functional.mse_loss(network(inputs[fitted:]), targets[fitted:]).item()
        if loss < best_loss:
            best, best_loss, best_epoch = copy.deepcopy(network), loss, epoch
        elif epoch - best_epoch >= PATIENCE:
            break
    return best
