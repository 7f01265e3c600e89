"""The routes, frame streams and scheduler that run alongside Streamlit."""
