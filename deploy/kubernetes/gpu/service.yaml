apiVersion: v1
kind: Service
metadata:
  name: brine
spec:
  ports:
    - name: http
      port: 8000
      targetPort: http
    - name: grpc
      port: 8001
      targetPort: grpc
