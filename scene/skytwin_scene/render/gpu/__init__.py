"""The splat renderer that runs on a GPU, through gsplat."""
