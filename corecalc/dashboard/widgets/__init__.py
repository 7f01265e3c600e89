"""The Streamlit controls."""
