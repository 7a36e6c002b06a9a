"""The embeddings of a table's large categories, which come before the manifest's layers."""

from nasop.network.graph import Shape, Tensor

EMBEDDING_UNITS = 16


def embedded_shape(shape: Shape, sizes: tuple[int, ...]) -> Shape:
    """What is left of the inputs once each index among them has become a vector."""
    return (shape[0] + len(sizes) * (EMBEDDING_UNITS - 1),) if sizes else shape


def embed_categories(x: Tensor, sizes: tuple[int, ...]) -> Tensor:
    if not sizes:
        return x
    shape, parameters = embedded_shape(x.shape, sizes), sum(sizes) * EMBEDDING_UNITS
    return x.then("categoryEmbeddings", {"sizes": sizes}, shape, parameters=parameters)
