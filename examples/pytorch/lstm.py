"""An LSTM that predicts a text's next byte. There is no distributed code, optimizer or checkpoint here."""

from torch import Tensor, nn
from torch.nn import functional

BYTES = 256


class ByteLSTM(nn.Module):
    def __init__(self, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(BYTES, width)
        self.lstm = nn.LSTM(width, width, layers, batch_first=True, dropout=dropout)
        self.head = nn.Linear(width, BYTES)

    def forward(self, tokens: Tensor) -> Tensor:
        states, _ = self.lstm(self.embedding(tokens))
        logits: Tensor = self.head(states)
        return logits


def build(width: int, layers: int, dropout: float) -> nn.Module:
    return ByteLSTM(width, layers, dropout)


def loss(outputs: Tensor, labels: Tensor) -> Tensor:
    """One value for each sequence. The default loss would do the same."""
    return functional.cross_entropy(outputs.transpose(1, 2), labels, reduction="none").mean(1)
