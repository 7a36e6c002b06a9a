"""The embeddings of a table's large categories."""

import torch
from torch import Tensor, nn

from nasop.network.categories import EMBEDDING_UNITS


class CategoryEmbeddings(nn.Module):
    """Replaces each of the last inputs, an index, by its vector."""

    def __init__(self, sizes: tuple[int, ...]) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(size, EMBEDDING_UNITS) for size in sizes)
        # So a category that training never meets counts for nothing, as an unknown one does.
        for weights in self.parameters():
            nn.init.zeros_(weights)

    def forward(self, x: Tensor) -> Tensor:
        first = x.shape[1] - len(self.tables)
        vectors = [table(x[:, at].long()) for at, table in enumerate(self.tables, first)]
        return torch.cat([x[:, :first], *vectors], 1)
