"""Azure OpenAI, Amazon Bedrock and Google Vertex: their addresses, bodies and credentials."""
