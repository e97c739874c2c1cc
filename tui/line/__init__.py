"""Line mode: the chat as flat text. Nothing here imports Textual."""
