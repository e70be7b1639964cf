"""The Faust app: agents, tables and the checkpoint. The only package that imports Faust."""
